"""Can a probe read this concept?"""
