"""Broad Audience: a bid modifier for each DPA type of a campaign that gives a budget and a target CPA."""
