"""Write the API reference and the state diagrams into docs/."""

from tools.manual import generated_pages
from tools.manual.source import ROOT

pages = generated_pages()
for outdated in set(ROOT.glob("docs/api/*.md")) - set(pages):
    outdated.unlink()
for path, text in pages.items():
    path.write_text(text, encoding="utf-8")
