"""The calls track: did a tool act after it was rejected or revoked?"""
