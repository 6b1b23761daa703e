"""Formats that store bare arrays: .npy, .npz, and the token files of trainers."""
