import base64
import re
from xml.etree import ElementTree

import pytest


@pytest.fixture(scope="session")
def figure_texts():
    """A function from a page to the text in each of its figures, by description."""

    def read(page):
        images = re.findall(r'<img src="data:image/svg\+xml;base64,(.*?)" alt="(.*?)"', page)
        return {
            alt: [
                "".join(element.itertext())
                for element in ElementTree.fromstring(base64.b64decode(data)).iterfind(".//{*}text")
            ]
            for data, alt in images
        }

    return read


@pytest.fixture
def without_pictures(monkeypatch):
    """Figures are built but not rendered, which is most of a report's time."""
    monkeypatch.setattr("gmmclf.report.svg.data_uri", lambda figure: "data:,")
