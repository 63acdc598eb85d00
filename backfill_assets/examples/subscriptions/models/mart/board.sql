-- A month's row is on its first day: min(day) is that even if `start` falls in the middle of a month.
WITH closing AS (
    SELECT date_trunc('month', day) AS month, min(day) AS day, max(day) AS through, arg_max(mrr, day) AS mrr
    FROM (SELECT day, sum(mrr) AS mrr FROM mart.mrr GROUP BY day)
    GROUP BY month
),
billed AS (SELECT date_trunc('month', day) AS month, sum(invoiced) AS invoiced FROM mart.revenue GROUP BY month)
SELECT day, through, mrr, coalesce(invoiced, 0) AS invoiced
FROM closing
LEFT JOIN billed USING (month)
