# Usage: Rscript accuracy_ashr.R TASK.csv...
# Beside each task, writes ashr's posterior means and its log predictive densities at y.
suppressMessages(library(ashr))

log_marginal <- function(prior, x, se) calc_vloglik(prior, set_data(x, se))

for (path in commandArgs(trailingOnly = TRUE)) {
  task <- read.csv(path)
  y <- ifelse(is.na(task$y), task$x, task$y)
  v <- task$se^2
  u <- ifelse(is.na(task$se_next), v, task$se_next^2)
  results <- list()
  for (family in c("normal", "halfuniform")) {
    fit <- ash(task$x, task$se, mixcompdist = family, mode = "estimate", method = "shrink")
    prior <- get_fitted_g(fit)
    # p(y | x) is the naive density times m(w) / m(x), where w pools x and y.
    results[[paste0(family, "_log_density")]] <- dnorm(y, task$x, sqrt(v + u), log = TRUE) +
      log_marginal(prior, (u * task$x + v * y) / (u + v), sqrt(u * v / (u + v))) -
      log_marginal(prior, task$x, task$se)
    results[[paste0(family, "_mean")]] <- get_pm(fit)
  }
  write.csv(results, paste0(path, ".ashr"), row.names = FALSE)
}
cat(format(packageVersion("ashr")))
