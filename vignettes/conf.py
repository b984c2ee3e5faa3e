"""The manual as a site: ``sphinx-build vignettes build/manual``."""

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

from sigmodels import __version__

project, release = "sigmodels", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # so that "auto" can be pasted into code
autodoc_typehints = "none"  # the docstrings give the types, in words
napoleon_use_ivar, napoleon_use_rtype = True, False
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", f"sigmodels {release}"
html_css_files, html_static_path = ["manual.css"], ["manual.css"]
html_show_copyright = False
html_math_renderer = "mathml"  # which browsers typeset themselves, so the site works offline


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Write a formula, inline or displayed."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    """Register the renderer."""
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
