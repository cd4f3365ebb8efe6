"""Real boards, as the config describes them."""
