# Usage: Rscript structure_peers.R MODEL TASK.csv
# Beside the task, writes the posterior mean and sd of each row that is `wanted`. Prints the
# package's version, the CPU seconds of the fit, and those of the fit with the means and sds.
arguments <- commandArgs(trailingOnly = TRUE)
model <- arguments[1]
task <- read.csv(arguments[2])
package <- if (model == "metrics") "mashr" else "glmmTMB"
suppressMessages(library(package, character.only = TRUE))
clock <- function() sum(proc.time()[c("user.self", "sys.self")])

# The residual sd is fixed at each row's standard error. Rows with no weight are forecast.
mixed_model <- function(task, terms, se = TRUE) {
  task$row <- factor(seq_len(nrow(task)))
  fit <- glmmTMB(
    reformulate(c(terms, "(1 | row)"), "x"),
    dispformula = ~ offset(log(se)), map = list(betadisp = factor(NA)), start = list(betadisp = 0),
    weights = weight, data = task, se = se
  )
  fitted_at <<- clock()
  fit
}

means_and_sds <- function(fit, ...) {
  found <- predict(fit, ..., se.fit = TRUE)
  data.frame(mean = found$fit, sd = found$se.fit)
}

intercepts <- function(task) sprintf("(1 | %s)", grep("^g[0-9]+$", names(task), value = TRUE))

levels_alone <- function(task) {
  mixed_model(task, intercepts(task), se = FALSE)
  data.frame(mean = numeric(), sd = numeric())
}

with_levels <- function(task) means_and_sds(mixed_model(task, intercepts(task)))

# The level that units share is a fixed effect a period. The last is carried forward, with the
# variance of one step of a random walk.
with_periods <- function(task) {
  last <- max(task$period[task$weight == 1])
  task <- transform(task, level = factor(pmin(period, last)), period = factor(period))
  fit <- mixed_model(task, c("0", "level", "(1 | unit)", "ar1(0 + period | unit)"))
  task$row <- factor(seq_len(nrow(task)))
  found <- means_and_sds(fit, newdata = task[task$wanted == 1, ])
  transform(found, sd = sqrt(sd^2 + mean(diff(fixef(fit)$cond)^2)))
}

# mashr shrinks toward zero on one scale, so each metric is centred and scaled first.
with_metrics <- function(task) {
  cells <- cbind(as.integer(factor(task$unit)), as.integer(factor(task$metric)))
  wide <- function(values) replace(matrix(NA, max(cells[, 1]), max(cells[, 2])), cells, values)
  x <- wide(task$x)
  se <- wide(task$se)
  spread <- apply(x, 2, sd, na.rm = TRUE)
  weight <- 1 / sweep(se^2, 2, spread^2, "+")
  centre <- colSums(weight * x, na.rm = TRUE) / colSums(weight, na.rm = TRUE)
  data <- mash_set_data(scale(x, centre, spread), scale(se, FALSE, spread))
  starts <- c(cov_pca(data, min(3, ncol(x) - 1)), list(full = cov(data$Bhat)))
  learned <- cov_ed(data, starts)
  fit <- mash(data, c(cov_canonical(data), learned), prior = "uniform", verbose = FALSE)
  fitted_at <<- clock()
  mixture <<- list(fit = fit, data = data, cells = cells, centre = centre, spread = spread)
  metric <- cells[, 2]
  data.frame(
    mean = centre[metric] + spread[metric] * get_pm(fit)[cells],
    sd = spread[metric] * get_psd(fit)[cells]
  )
}

# The exact density at y under mashr's fitted mixture, which mashr does not report.
mixture_log_density <- function(task, fit, data, cells, centre, spread) {
  g <- fit$fitted_g
  covariances <- mashr:::expand_cov(g$Ulist, g$grid, g$usepointmass)
  weights <- fit$posterior_weights
  if (ncol(weights) < length(covariances)) covariances <- covariances[g$pi > 1e-10]
  stopifnot(ncol(weights) == length(covariances))
  metric <- cells[, 2]
  y <- (task$y - centre[metric]) / spread[metric]
  density <- overall <- 0
  for (k in seq_along(covariances)) {
    U <- covariances[[k]]
    mean <- variance <- data$Bhat
    for (i in seq_len(nrow(mean))) {
      gain <- U %*% solve(U + diag(data$Shat[i, ]^2))
      mean[i, ] <- gain %*% data$Bhat[i, ]
      variance[i, ] <- diag(U - gain %*% U)
    }
    sd <- sqrt(variance[cells] + (task$se_next / spread[metric])^2)
    density <- density + weights[cells[, 1], k] * dnorm(y, mean[cells], sd)
    overall <- overall + weights[, k] * mean
  }
  stopifnot(max(abs(overall - get_pm(fit))) < 1e-4)
  log(density / spread[metric])
}

job <- switch(model,
  levels = with_levels, levels_alone = levels_alone, periods = with_periods, metrics = with_metrics
)
set.seed(0)
started_at <- clock()
invisible(capture.output(result <- job(task)))
seconds <- c(fitted_at, clock()) - started_at
if (model == "metrics" && "y" %in% names(task)) {
  result$log_density <- do.call(mixture_log_density, c(list(task), mixture))
}
write.csv(result, paste0(arguments[2], ".out"), row.names = FALSE)
cat(format(packageVersion(package)), seconds)
