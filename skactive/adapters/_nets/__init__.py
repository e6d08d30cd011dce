"""The adapter for skorch nets. These modules import torch, so they load only for a net."""
