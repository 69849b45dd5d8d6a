"""Studies with people as players: the web app, the database, the export and the report.

Only `app` and `server` need the `study` extra.
"""
