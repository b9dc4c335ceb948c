-- Applies a saved default prior, with no covariates or groups, in SQLite 3.38 or later.
-- It reads prior(json), which holds the file's text, and new_tests(test, lift, se).
WITH design AS (
    SELECT json ->> '$.model.design.median_se[0]' AS scale,
           json ->> '$.model.design.centres[0].origin[0][0]' AS origin,
           json ->> '$.model.design.guard.noise_range[0][1]' AS noisiest
    FROM prior
), parts AS (  -- the three normal parts of the prior at each node
    SELECT (node.value ->> 1) * part.value AS weight,
           (node.value -> 4 ->> 0) + (node.value -> 6 ->> part.key) AS centre,
           node.value -> 3 ->> 0 AS s, node.value -> 3 ->> 1 AS t, node.value -> 3 ->> 2 AS a,
           node.value -> 7 ->> part.key AS added
    FROM prior, json_each(prior.json, '$.model.nodes.rows') AS node,
         json_each(node.value -> 5) AS part
), standardised AS (
    SELECT test, lift / scale - origin AS x, power(se / scale, 2) AS v, design.*
    FROM new_tests, design
), paired AS (
    SELECT *, s * min(v, 1) + t * (1 - min(v, 1)) + a * max(v - 1, 0) + added AS spread
    FROM standardised, parts
), updated AS (  -- Bayes' rule for each part
    SELECT test,
           weight * iif(a > 0, sqrt(min(noisiest / v, 1)), 1)
               * exp(-power(x - centre, 2) / (spread + v) / 2) / sqrt(spread + v) AS chance,
           scale * (origin + centre + (x - centre) * spread / (spread + v)) AS mean,
           scale * scale * v * spread / (spread + v) AS variance
    FROM paired
)
SELECT test,
       sum(chance * mean) / sum(chance) AS shrunk,
       sqrt(sum(chance * (variance + mean * mean)) / sum(chance)
            - power(sum(chance * mean) / sum(chance), 2)) AS shrunk_sd
FROM updated
GROUP BY test;
