"""Fakes of EKS, AKS and GKE, each on top of the lab's fake of its cloud."""
