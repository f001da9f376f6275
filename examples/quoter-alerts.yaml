# Prometheus rules for the quoter's capital and quotes. docs/deployment.md has those for any bot.
# A halted quoter has none of these gauges, so load both.
groups:
  - name: quoter
    rules:
      - alert: QuoterLowOnEther
        expr: quoter_ether_wei < 2 * quoter_ether_reserve_wei
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Send ether: the quoter halts once it is down to its reserve" }
      - alert: QuoterLowOnCash
        expr: >-
          quoter_cash_assets
          < on (instance) sum by (instance) (quoter_budget_assets{side="buy"}) / 4
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Cash funds under a quarter of the buys" }
      - alert: QuoterLowOnAllowance
        expr: >-
          (quoter_allowance_assets < quoter_cash_assets)
          < on (instance) 2 * sum by (instance) (quoter_budget_assets{side="buy"})
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Approve more: fills are using up Midnight's allowance" }
      - alert: QuoterBuysAreThin
        expr: quoter_depth_assets{side="buy"} < quoter_budget_assets{side="buy"} / 10
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Buys in {{ $labels.market }} are under a tenth of their budget" }
      - alert: QuoterSellsAreThin
        expr: quoter_depth_assets{side="sell"} < quoter_budget_assets{side="sell"} / 10
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Sells in {{ $labels.market }} are under a tenth of their budget" }
      - alert: QuoterTargetOutOfBounds
        expr: >-
          quoter_target_rate_bps > quoter_maximum_rate_bps
          or quoter_target_rate_bps < quoter_minimum_rate_bps
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The target of {{ $labels.market }} is outside its rate bounds" }
      - alert: QuoterHasMaturedCredit
        expr: quoter_matured_credit_units > 1000000 # 1 USDC
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Redeem {{ $labels.market }}: it earns nothing, and fills the cap" }
      - alert: QuoterFallsShort
        expr: quoter_shortfall == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "/readyz says why {{ $labels.market }} is not quoted in full" }
      - alert: QuoterGasBudgetNearlySpent
        expr: quoter_gas_spent_wei > 0.8 * quoter_gas_budget_wei
        labels: { severity: warning }
        annotations: { summary: "It publishes nothing more once the day's gas budget is spent" }
