from components.shell import open_site

open_site("Annotate")
