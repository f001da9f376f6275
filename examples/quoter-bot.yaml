# Settings for `botkit quoter`. See what they would quote, offline:
#   botkit quoter plan --config examples/quoter-bot.yaml
# Amounts are whole raw units: USDC has six decimals, so 101000000 is 101 USDC.
# Rates are basis points a year. docs/settings.md lists every key and its variable.

chain:
  rpcUrl: https://base-rpc.example/YOUR-KEY # or RPC_URL
  # fallbackRpcUrls: [https://another-provider.example/YOUR-KEY]
  # wsUrl: wss://base-rpc.example/YOUR-KEY # to hear of fills at once
  # archiveRpcUrl: https://base-archive.example/YOUR-KEY # for variable_rate_avg
  # rpcCallsPerSecond: 15 # the provider's limits are learned; stating them saves the first refusals

identity:
  makerAddress: "0x1111111111111111111111111111111111111111"
  # Give the key through MAKER_PRIVATE_KEY, --keystore FILE or --aws, and keep it out of this file.

contracts:
  midnightAddress: "0xAdedD8ab6dE832766Fedf0FaC4992E5C4D3EA18A"
  loanAssetAddress: "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913" # USDC
  ratifierAddress: "0xd6e70365C8E8DDa9a4ca662C07bbE663b017755E" # Ecrecover

apis:
  morphoBaseUrl: https://api.morpho.org # or https://private.api.morpho.org, with MORPHO_API_KEY

markets:
  allowlist: # replace this id, here and below, with that of a market that has not matured
    - "0x5555555555555555555555555555555555555555555555555555555555555555"

setup:
  nativeReserveWei: 10000000000000000 # 0.01 ETH, which only a cancel may spend
  maximumLendExposureAssets: 10000000000 # the least allowance that Midnight must have
  offerLifetimeSeconds: 3600 # how long a dead bot's offers can still be taken
  # dailyGasBudgetWei: 5000000000000000 # 0.005 ETH; then it publishes nothing more, but still cancels

ladder:
  - marketId: "0x5555555555555555555555555555555555555555555555555555555555555555"
    targetRate:
      strategy: hardcoded
      hardcodedRateBps: 400
    quotePremiumBps: 0 # added to the target to give the centre
    spreadBps: 60 # between the best sell and the best buy
    stepBps: 25 # between rungs
    rungCount: 5 # a side
    sizeSkewBps: 1500 # going outwards, each rung adds 15% of the first one's weight
    lowerRateBudgetAssets: 2000000000 # sells, which only ever reduce credit; 0 to only lend
    higherRateBudgetAssets: 2000000000 # buys
    targetMarketExposureAssets: 5000000000 # credit plus unfilled buys, here
    maximumTotalExposureAssets: 8000000000 # and in all markets
    minimumOfferAssets: 101000000 # also the least change in size that is worth a replacement
    groupMode: shared-rung
    loopIntervalSeconds: 5
    movementToleranceBps: 10 # the centre stays put through smaller moves
    minimumRateBps: 200 # a rung outside these bounds is dropped
    maximumRateBps: 800
    # Optional risk controls, which docs/quoter-strategy.md explains:
    # inventorySkew: { unitsPerStep: 1000000000, neutralCredit: 2000000000, maxSkewBps: 100 }
    # maturityPremium: { shape: linear, premiumPerYearBps: 120, maximumPremiumBps: 60 }
    # fillBreaker: { periodSeconds: 600, maximumUnits: 3000000000 }

# Optional: one keen buy until the maker has credit to sell.
bootstrap:
  - marketId: "0x5555555555555555555555555555555555555555555555555555555555555555"
    targetRate:
      strategy: hardcoded
      hardcodedRateBps: 400
    creditTarget: 2000000000
    acceptanceAssets: 101000000 # this far short of the target is near enough
    offerSize: 500000000
    premiumBps: -20
    maximumMarketExposure: 5000000000
    maximumTotalExposure: 8000000000
    minimumRateBps: 200
    maximumRateBps: 800
    autoRefill: false
