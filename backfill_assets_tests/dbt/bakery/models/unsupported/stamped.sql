select order_id, now() as loaded_at from {{ ref('orders') }}
