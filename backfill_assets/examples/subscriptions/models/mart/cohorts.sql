-- The result is split by day afterwards, so days that come out the same rebuild nothing downstream.
WITH dated AS (
    SELECT *, date_trunc('month', min(issued_on) OVER (PARTITION BY customer_id))::DATE AS cohort
    FROM staging.invoices
)
SELECT day, cohort, count(DISTINCT customer_id) AS customers, sum(amount) AS invoiced
FROM dated
WHERE issued_on = day
GROUP BY ALL
