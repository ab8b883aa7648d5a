"""`hardwon ui`: the web pages of one store, on this machine."""

import sys
import threading
import webbrowser
from contextlib import suppress

import click

from hardwon.cli.common import open_store, refuse_inside_run, say, secret_option, store_option
from hardwon.cli.review import current_project
from hardwon.errors import HardwonError, MissingExtra


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.", metavar="N"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@secret_option
@store_option
def ui(port: int, no_browser: bool, secret_names: tuple[str, ...]) -> None:
    """Review what was learned, in your browser.

    The address that it prints holds a token, which lasts until you stop the command.
    """
    refuse_inside_run()
    try:
        from hardwon.server.pages.local import local_app
    except ImportError as error:
        raise MissingExtra("The web interface", "server") from error
    from hardwon.server.access import Access, new_token
    from hardwon.server.listener import Listener
    from hardwon.server.pages.render import compile_templates

    store, access = open_store(create=True, secret_names=secret_names), Access(new_token())
    # Every user of this machine can read the browser's command line, so that gets no lasting token.
    ticket, project = new_token(), current_project(store)
    app = local_app(store, access, [ticket], project)
    listener = Listener(app, "127.0.0.1", port, lambda: None)
    say(f"{listener.url}/?token={access.token}")
    say(f"These are the pages of {store.path}. Press Ctrl-C to stop.", err=True)
    sys.stdout.flush()
    if not no_browser:
        # A browser that runs in the terminal returns only once it is closed.
        url = f"{listener.url}/?token={ticket}"
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    # While the browser starts, do what would hold up its first page. That page shows any fault.
    compile_templates()
    with suppress(HardwonError):
        store.attention(project)
    listener.listen()
