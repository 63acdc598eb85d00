-- The subscriptions in force at the end of each day. `days` holds the days being built.
SELECT d.day, s.subscription_id, s.customer_id, p.tier, s.seats * p.price AS mrr
FROM days d
JOIN staging.subscriptions s ON s.valid_from < d.day + 1 AND (s.valid_to IS NULL OR s.valid_to >= d.day + 1)
LEFT JOIN mart.prices p USING (plan, billing)
