select customer_id, "Full Name" as name, country from {{ source('shop', 'customers') }}
