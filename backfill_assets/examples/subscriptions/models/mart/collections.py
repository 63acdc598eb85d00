"""A pandas model. Each parameter is a table, with _ for its dot. Its columns are declared in backfill.yaml."""

import pandas as pd


def model(mart_invoices: pd.DataFrame) -> pd.DataFrame:
    invoices = mart_invoices.assign(
        unpaid=mart_invoices["amount"] - mart_invoices["paid"],  # decimals arrive as Decimal, so this is exact
        days_to_pay=(mart_invoices["last_paid_on"] - mart_invoices["issued_on"]).dt.days,
    )
    return invoices.groupby("day", as_index=False).agg(
        invoices=("invoice_id", "count"), unpaid=("unpaid", "sum"), median_days_to_pay=("days_to_pay", "median")
    )
