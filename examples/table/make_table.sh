#!/usr/bin/env bash
# make_table.sh [ROWS [SEED]] prints made-up customers, as a German spreadsheet would save them.
set -euo pipefail

LC_ALL=C awk -v rows="${1:-2000}" -v state="${2:-1}" '
function uniform() { state = state * 16807 % 2147483647; return state / 2147483647 }
function below(n) { return int(n * uniform()) }
BEGIN {
  split("basic plus family", plans)
  printf "Customers, as exported\r\n\r\n"
  printf "customer;signed up;plan;monthly fee;calls to support;paperless;country;churned\r\n"
  uniform()
  for (row = 1; row <= rows; ++row) {
    year = 2019 + below(6); month = 1 + below(12); day = 1 + below(28)
    plan = 1 + below(3); fee = 10 * plan + 20 * uniform(); calls = below(1 + below(8))
    paperless = below(2) ? "yes" : "no"
    risk = 0.9 * calls + 0.2 * (fee - 10 * plan) + 0.5 * (year - 2019) - 1.5 * (plan == 3) - 5
    churned = uniform() < 1 / (1 + exp(-1.5 * risk)) ? (below(10) ? "yes" : "Yes ") : "no"
    price = below(30) ? sprintf("%.2f €", fee) : "n/a"
    sub(/\./, ",", price)
    printf "C-%05d;%02d.%02d.%d;%s;%s;%d;%s;DE;%s\r\n", row, day, month, year, plans[plan], price, calls, paperless, churned
  }
}'
