-- A table with no days, such as invoice_lines, is always seen whole.
SELECT i.day, l.product, sum(l.amount) AS invoiced
FROM staging.invoices i
JOIN staging.invoice_lines l USING (invoice_id)
WHERE i.issued_on = i.day  -- opening rows were issued earlier, and are not the first day's revenue
GROUP BY ALL
