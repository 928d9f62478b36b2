# The site that `make docs` builds. It mirrors the repository, so that one relative link serves both.
project:
  type: website
  output-dir: ../../_docs
  render: ["*.md", "*.ipynb", data/README.md, tests/fixtures/README.md, "nbs/lib/*/README.md"]
website:
  title: humancog
  sidebar:
    style: docked
    collapse-level: 2
    contents:
      - { text: Overview, href: index.md }
      - { section: The paper, contents: [{ auto: "nbs/paper/*.ipynb" }] }
      - nbs/index.ipynb
      - { section: Experiments, contents: [{ auto: "nbs/*.ipynb" }] }
      - { section: Manual, contents: [data/README.md, { auto: "docs/*.md" }, CONTRIBUTING.md, CHANGELOG.md] }
      - section: Library
        contents:
          - { section: Core, href: nbs/lib/core/README.md, contents: [{ auto: "nbs/lib/core/**/*.ipynb" }] }
          - { section: Data, href: nbs/lib/data/README.md, contents: [{ auto: "nbs/lib/data/**/*.ipynb" }] }
          - { section: Features, href: nbs/lib/features/README.md, contents: [{ auto: "nbs/lib/features/**/*.ipynb" }] }
          - { section: Systems, href: nbs/lib/systems/README.md, contents: [{ auto: "nbs/lib/systems/**/*.ipynb" }] }
          - { section: Evaluation, href: nbs/lib/evaluation/README.md, contents: [{ auto: "nbs/lib/evaluation/**/*.ipynb" }] }
          - { section: Training, href: nbs/lib/training/README.md, contents: [{ auto: "nbs/lib/training/**/*.ipynb" }] }
          - { section: Reports, href: nbs/lib/reports/README.md, contents: [{ auto: "nbs/lib/reports/**/*.ipynb" }] }
          - { section: Apps, href: nbs/lib/apps/README.md, contents: [{ auto: "nbs/lib/apps/**/*.ipynb" }] }
          - { section: Jobs, href: nbs/lib/jobs/README.md, contents: [{ auto: "nbs/lib/jobs/**/*.ipynb" }] }
          - { section: Benchmark, href: nbs/lib/benchmark/README.md, contents: [{ auto: "nbs/lib/benchmark/**/*.ipynb" }] }
          - auto: "nbs/lib/*.ipynb"
format:
  html:
    theme: cosmo
    toc: true
    code-overflow: wrap
    include-in-header: { text: "<style>pre { font-size: 12px !important }</style>" }
    html-math-method: mathml
    grid: { body-width: 1000px }
