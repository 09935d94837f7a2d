"""Run the database, web server, workers and scheduler as child processes on one machine."""
