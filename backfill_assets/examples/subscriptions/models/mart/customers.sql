-- An unpartitioned model sees all of every table, and every covered day in `days`.
WITH paying AS (
    SELECT customer_id, sum(mrr) AS mrr FROM shared.active WHERE day = (SELECT max(day) FROM days) GROUP BY ALL
),
owing AS (SELECT customer_id, sum(amount - paid) AS balance FROM mart.invoices GROUP BY ALL)
SELECT customer_id, country, coalesce(mrr, 0) AS mrr, coalesce(balance, 0) AS balance
FROM staging.customers
LEFT JOIN paying USING (customer_id)
LEFT JOIN owing USING (customer_id)
WHERE valid_to IS NULL
