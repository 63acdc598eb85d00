-- The opening rows are on the first day, so the total starts from the opening balance.
WITH daily AS (SELECT day, sum(amount) AS invoiced FROM staging.invoices GROUP BY day)
SELECT d.day, coalesce(sum(daily.invoiced), 0) AS invoiced
FROM days d
LEFT JOIN daily ON daily.day <= d.day
GROUP BY d.day
