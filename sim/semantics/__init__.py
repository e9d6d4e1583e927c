"""Operations that several ISAs share."""
