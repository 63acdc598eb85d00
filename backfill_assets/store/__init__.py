"""Write-once files, and the SQL that reads them as tables."""
