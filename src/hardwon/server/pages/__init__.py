"""The web pages: one set of templates, for a local store and for each of a server's agents.

To add a page:

1. Write a function from `PageRequest` to a response, in its section's `*_pages.py` or a new one.
2. Write its template in `templates/`, extending `frame.html`, which also has the navigation.
3. List it in `site.PAGES`. Both `hardwon ui` and `hardwon serve` then have it.

A page that needs the server's database is listed in `agent_pages.served_app` instead. Build every
address with the request's `url`, `root` or `here`, which add the browser's key.
"""
