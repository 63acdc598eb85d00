SELECT day, tier, count(*) AS subscriptions, sum(mrr) AS mrr
FROM shared.active
GROUP BY ALL
