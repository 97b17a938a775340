"""Profiles PyTorch models for baton, and runs its plans in torch.distributed.pipelining."""

from .pipeline import Pipeline
from .profiler import Profile, profile

__all__ = ["Pipeline", "Profile", "profile"]
