-- The mapping file has a column for each kind of billing. Joins want a row for each.
UNPIVOT staging.plans ON monthly, annual INTO NAME billing VALUE price
