-- Starting from `days` gives a row to a day with no invoices too.
SELECT d.day, coalesce(sum(r.invoiced), 0) AS invoiced
FROM days d
LEFT JOIN mart.revenue r ON r.day BETWEEN date_trunc('month', d.day) AND d.day
GROUP BY d.day
