"""Choosing an ensemble from its members' answers, and combining those answers."""
