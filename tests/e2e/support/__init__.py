"""Throwaway servers, and MySQL as the oracle for what the extension answers."""
