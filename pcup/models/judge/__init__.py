"""The judge, which says where a surface is: across gaps, and at each point that is proposed."""
