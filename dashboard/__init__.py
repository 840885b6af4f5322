"""The web page: a Flask API over a live copy of the cluster, and the files in `static/`."""
