-- The window is the least that a model sees, and a long run shows it more. So the SQL states the 30 days too.
SELECT i.day, i.invoice_id, i.customer_id, i.issued_on, i.amount,
       coalesce(sum(p.amount), 0) AS paid, max(p.paid_on) AS last_paid_on
FROM staging.invoices i
LEFT JOIN staging.payments p ON p.invoice_id = i.invoice_id AND p.day BETWEEN i.day AND i.day + 30
GROUP BY ALL
