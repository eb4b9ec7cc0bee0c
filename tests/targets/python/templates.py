"""Renders `page.html` with Jinja, and then runs code compiled under the name `rules.txt`."""

import jinja2
from workload import spin_for

environment = jinja2.Environment(loader=jinja2.FileSystemLoader("."))
environment.get_template("page.html").render(spin_for=spin_for)
exec(compile("\n\ndef apply():\n    spin_for(0.1)\napply()", "rules.txt", "exec"))
