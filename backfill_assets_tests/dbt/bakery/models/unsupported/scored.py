def model(dbt, session):
    return dbt.ref("stg_customers").select("customer_id")
