"""What a run leaves in its folder for people and programs to read."""

from importlib.util import find_spec
from pathlib import Path

STYLE = Path(__file__).with_name("style.css")
# Found without importing Plotly, of which only the script is used.
PLOTLY = Path(getattr(find_spec("plotly"), "origin", "")).parent / "package_data" / "plotly.min.js"
