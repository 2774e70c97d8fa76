"""What else is lost when a concept is erased?"""
