"""Operations on pixel arrays."""
