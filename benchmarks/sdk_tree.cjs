// Morpho's SDK at the work of trees.py. Each line in is a job; each line out, its root and time.
const sdk = require("@morpho-org/midnight-sdk");
const { privateKeyToAccount } = require("viem/accounts");

require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const job = JSON.parse(line, (_, value) => (/^\d+$/.test(value) && typeof value === "string" ? BigInt(value) : value));
  const signer = privateKeyToAccount(job.key);
  const ratifier = sdk.EcrecoverRatifierUtils;
  const began = process.hrtime.bigint();
  const tree = sdk.Tree.create(job.levels.map((level) => sdk.Offer.create({ ...job.common, ...level })));
  const signature = await signer.signTypedData(ratifier.typedData({ tree, chainId: 8453 }));
  await sdk.Payload.encode(await ratifier.ratify({ tree, signature, account: signer.address }));
  console.log(tree.root, Number(process.hrtime.bigint() - began) / 1e9);
});
