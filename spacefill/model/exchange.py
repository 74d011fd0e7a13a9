from spacefill.exchange import from_state_dict, from_torch, to_state_dict, to_torch  # noqa: F401
