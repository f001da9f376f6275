# pragma version 0.4.3
# A stand-in for the event of a CoWShed factory. The caller is the user.

event COWShedBuilt:
    user: address
    shed: address


@external
def build(shed: address):
    log COWShedBuilt(user=msg.sender, shed=shed)
