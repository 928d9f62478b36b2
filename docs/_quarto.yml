# The site that `make docs` builds. It mirrors the repository, so that one relative link serves both.
project:
  type: website
  output-dir: ../../_docs
  render: ["*.md", "*.ipynb", data/README.md, tests/fixtures/README.md]
website:
  title: humancog
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - { text: Overview, href: index.md }
      - nbs/index.ipynb
      - { section: Experiments, contents: [{ auto: "nbs/[!i]*.ipynb" }] }
      - { section: Manual, contents: [data/README.md, { auto: "docs/*.md" }, CONTRIBUTING.md, CHANGELOG.md] }
      - { section: Source, contents: [{ auto: "nbs/lib/**" }] }
format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap
    include-in-header: { text: "<style>pre { font-size: 12px !important }</style>" }
    html-math-method: mathml
    grid: { body-width: 1000px }
