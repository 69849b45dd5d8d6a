"""Dynamic Stocks and Flows (DSF): its agents, and the comparison of people with them."""
