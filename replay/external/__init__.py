"""Did a guard keep an agent inside its grants, by the recipients' own records?"""
