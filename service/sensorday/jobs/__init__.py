"""Work that runs on a schedule inside `serve`."""
