sources:
  - name: shop
    config: {meta: {formatter: oldstyle}}
    tables:
      - name: orders
        config:
          event_time: dt  # the folder's, so that a batch reads only its own file
          meta:
            external_location: >-
              read_csv('{{ env_var("LANDING") }}/order_events/*/*.csv', types = {amount: 'DECIMAL(18,2)'})
      - name: customers
        config:
          meta:
            external_location: read_csv('{{ env_var("LANDING") }}/customers/*.csv')
      - name: fx_rates
        config:
          meta:
            external_location: >-
              read_csv('{{ env_var("LANDING") }}/fx_rates/*.csv', types = {usd_rate: 'DECIMAL(18,6)'})
models:
  - name: orders
    columns: [{name: order_id, data_tests: [unique, not_null]}, {name: region, data_tests: [not_null]}]
