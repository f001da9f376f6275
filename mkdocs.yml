site_name: botkit
hooks: [tools/manual/site.py] # makes README.md the home page

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Write a bot:
      - tutorial.md
      - How to:
          - how-to/keeper.md
          - how-to/two-chains.md
          - how-to/no-chain.md
          - how-to/private-submission.md
          - how-to/own-api.md
      - Topics:
          - supervision.md
          - reads.md
          - rpc.md
          - contracts.md
          - logs.md
          - transactions.md
          - testing.md
          - liquidator.md
  - Run a bot:
      - operating.md
      - deployment.md
      - The quoter:
          - quoter.md
          - quoter-strategy.md
          - quoter-report.md
          - ratifiers.md
          - moving-over.md
      - The indexer:
          - indexer.md
          - indexer-api.md
  - Reference:
      - glossary.md
      - settings.md
      - reference.md
      - API:
          - All names: api/index.md
          - botkit: api/botkit.md
          - botkit.reads: api/botkit.reads.md
          - botkit.chain: api/botkit.chain.md
          - botkit.abi: api/botkit.abi.md
          - botkit.config: api/botkit.config.md
          - botkit.ops: api/botkit.ops.md
          - botkit.testing: api/botkit.testing.md
          - bots.quoter: api/bots.quoter.md
          - bots.indexer: api/bots.indexer.md
  - Inside botkit:
      - architecture.md
      - state-machines.md
      - failures.md
      - drill-checks.md
      - performance.md
      - repository/CHANGELOG.md
      - repository/CONTRIBUTING.md
